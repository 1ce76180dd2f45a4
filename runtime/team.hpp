// How many threads a parallel region should really use.
//
// An OpenMP region ends only when every thread has arrived. If one shares its core with another
// process, each region waits a time slice for it, and small kernels take a hundred times as long.
// So the threads that the scheduler keeps waiting are left out for a while.
#pragma once

#include <chrono>

namespace lazuli::runtime {

// The decision alone, without a clock or threads.
class Crowding {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] int left_out(Clock::time_point now) const { return now < until_ ? left_out_ : 0; }
  // After some work with the whole team: how many of its threads had to wait for a core.
  void observe(int crowded, Clock::time_point now);

 private:
  int left_out_ = 0;
  int strikes_ = 0;  // Observations in a row that found any.
  Clock::time_point until_;
};

// Lives as long as one run of a plan that may use this many threads. Runs on several of the
// program's threads, as in a server, share the cores out.
class Running {
 public:
  explicit Running(int threads);
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running();

 private:
  bool counts_;
};

// Lives as long as one region.
class Team {
 public:
  explicit Team(int wanted);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] int size() const { return size_; }

 private:
  int wanted_;
  int size_;
  Crowding::Clock::time_point start_;
};

}  // namespace lazuli::runtime
