// What happens at fork(). The child gets no mapping and no descriptor of ours, and leaves our objects alone.
#pragma once

#include <atomic>
#include <cstdint>

#include <shmbroker/message.hpp>

#include "client/base/sanitizer.hpp"
#include "os/inheritance.hpp"

namespace shmbroker::detail {

/// Remembers which process made an object.
class Birth {
 public:
  [[nodiscard]] bool is_inherited() const noexcept { return fork_count_ != fork_count; }
  void require_own() const {
    if (is_inherited()) [[unlikely]]
      throw_forked();
  }

 private:
  std::uint32_t fork_count_ = fork_count;
};

/// The one `State` of this process, which is never destroyed. A child gets a new one, since its parent's may
/// be locked for ever.
template <class State>
State& of_this_process() {
  struct Born {
    Birth birth{};
    Born* of_parent = nullptr;
    State state{};
  };
  static std::atomic<Born*> latest{nullptr};
  for (Born* known = latest.load();;) {
    if (known != nullptr && !known->birth.is_inherited()) return known->state;
    auto* fresh = new Born{.of_parent = known};
    if (latest.compare_exchange_strong(known, fresh)) return fresh->state;
    delete fresh;
  }
}

/// Destroys the object behind a public handle. A forked child leaves it alone, since all that it would
/// release is the parent's.
template <class Impl>
void destroy(Impl*& impl) noexcept {
  const Handover handover;
  const os::Uncancellable whole;
  if (impl != nullptr && !impl->birth().is_inherited()) delete impl;
  impl = nullptr;
}

}  // namespace shmbroker::detail
