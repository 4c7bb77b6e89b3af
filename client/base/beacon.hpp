#pragma once

#include <utility>

#include "os/epoll.hpp"

namespace shmbroker::detail {

/// A descriptor for the user's own poll. It is readable while it is lit, or while its source is readable.
class Beacon {
 public:
  explicit Beacon(int source) {
    epoll_.add(source);
    epoll_.add(flag_.fd());
  }

  [[nodiscard]] int fd() const { return epoll_.fd(); }

  void light() noexcept {
    if (!std::exchange(is_lit_, true)) flag_.ring();
  }
  void darken() noexcept {
    if (std::exchange(is_lit_, false)) flag_.clear();
  }

 private:
  os::Epoll epoll_;
  os::Flag flag_;
  bool is_lit_ = false;
};

}  // namespace shmbroker::detail
