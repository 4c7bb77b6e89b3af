// The check that every call of a public class starts with.
#pragma once

#include <string_view>

#include "client/base/errors.hpp"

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

}  // namespace shmbroker::detail
