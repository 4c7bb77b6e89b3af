// The check that every call of a public class starts with.
#pragma once

#include <string_view>

#include "client/base/errors.hpp"
#include "client/base/sanitizer.hpp"

namespace shmbroker::detail {

class Connection;
class OpenSession;
class PollerImpl;
class ReceiverImpl;
class RegionImpl;
class SenderImpl;

// The public class that each of these stands behind.
constexpr std::string_view public_name(const Connection* /*tag*/) { return "Node"; }
constexpr std::string_view public_name(const OpenSession* /*tag*/) { return "Session"; }
constexpr std::string_view public_name(const PollerImpl* /*tag*/) { return "Poller"; }
constexpr std::string_view public_name(const ReceiverImpl* /*tag*/) { return "Receiver"; }
constexpr std::string_view public_name(const RegionImpl* /*tag*/) { return "Region"; }
constexpr std::string_view public_name(const SenderImpl* /*tag*/) { return "Sender"; }

/// Throws if the public object was closed or moved from, or belongs to the parent of this process.
template <class Impl>
[[gnu::always_inline]] inline Impl& usable(Impl* impl) {
  if (impl == nullptr) [[unlikely]]
    throw_closed(public_name(impl));
  impl->birth().require_own();
  return *impl;
}

/// It does nothing to a public object that is closed, or the parent's.
template <class Impl>
void set_own_interrupt(Impl* impl, bool is_set) noexcept {
  if (impl != nullptr && !impl->birth().is_inherited()) impl->set_own_interrupt(is_set);
}

/// The same as usable for one call, in which messages may pass between threads.
template <class Impl>
class Entered {
 public:
  [[gnu::always_inline]] explicit Entered(Impl* impl) : impl_(&usable(impl)) {}

  Impl* operator->() const { return impl_; }

 private:
  Impl* impl_;
  Handover handover_;
};

}  // namespace shmbroker::detail
