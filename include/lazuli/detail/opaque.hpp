// The library's own types, which public classes only point to or befriend. None is exported.
#pragma once

namespace lazuli::detail {
struct DeviceInternals;
struct Internals;
struct GraphState;
class Handle;
struct OpenClInternals;
struct ReportState;
class ResourceHandle;
class TraceCache;
}  // namespace lazuli::detail

namespace lazuli::runtime {
class Recording;
class Scope;
}  // namespace lazuli::runtime
