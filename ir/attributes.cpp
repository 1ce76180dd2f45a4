#include "ir/attributes.hpp"

namespace lazuli::ir {

std::span<const AttributeList> lists_of(AttributeKind kind) {
  static constexpr AttributeList kAxes[]{{"axes"}};
  static constexpr AttributeList kWindow[]{{"start"}, {"step", 1}};
  static constexpr AttributeList kSliding[]{{"axes"}, {"step", 1}, {"dilation", 1}};
  static constexpr AttributeList kConvolution[]{{"step"}, {"dilation", 1}, {"before"}, {"after"}};
  static constexpr AttributeList kRoot[]{{"root"}};
  static constexpr AttributeList kParts[]{{"parts"}};
  static constexpr AttributeList kLoop[]{{"states"}, {"slices"}, {"reversed"}, {"limit"}};
  static constexpr AttributeList kIndex[]{{"index"}};
  static constexpr AttributeList kPairs[]{{"pairs"}};
  static constexpr AttributeList kFourier[]{{"axes"}, {"odd"}, {"pairs"}};
  static constexpr AttributeList kTriangle[]{{"upper"}, {"unit"}, {"pairs"}};
  static constexpr AttributeList kFactors[]{{"vectors"}, {"complete"}, {"pairs"}};
  switch (kind) {
    case AttributeKind::Pairs: return kPairs;
    case AttributeKind::Fourier: return kFourier;
    case AttributeKind::Triangle: return kTriangle;
    case AttributeKind::Factors: return kFactors;
    case AttributeKind::Loop: return kLoop;
    case AttributeKind::Index: return kIndex;
    case AttributeKind::Root: return kRoot;
    case AttributeKind::Parts: return kParts;
    case AttributeKind::Axes: return kAxes;
    case AttributeKind::Window: return kWindow;
    case AttributeKind::Sliding: return kSliding;
    case AttributeKind::Convolution: return kConvolution;
    default: return {};
  }
}

}  // namespace lazuli::ir
