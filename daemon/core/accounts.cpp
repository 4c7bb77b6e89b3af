#include "core/accounts.hpp"

#include <algorithm>
#include <limits>

#include "proto/text.hpp"

namespace shmbroker::core {
namespace {

std::uint64_t left_of(std::uint64_t limit, std::uint64_t used) { return limit - std::min(limit, used); }

}  // namespace

const Amounts& Limits::of(std::uint32_t uid) const {
  const auto found = users.find(uid);
  return found == users.end() ? each_user : found->second;
}

std::uint64_t Accounts::used(std::uint32_t uid, Resource resource) const {
  const auto found = users_.find(uid);
  return found == users_.end() ? 0 : found->second[resource];
}

std::uint64_t Accounts::user_room(std::uint32_t uid, Resource resource) const {
  return left_of(limits_.of(uid)[resource], used(uid, resource));
}

std::uint64_t Accounts::node_room(Resource resource) const {
  if (resource == Resource::bytes) return left_of(limits_.budget, node_[resource]);
  if (resource == Resource::fds) return left_of(limits_.node_fds, node_[resource]);
  return std::numeric_limits<std::uint64_t>::max();
}

void Accounts::require(std::uint32_t uid, Resource resource, std::uint64_t amount) const {
  const std::string_view name = resource_names.at(static_cast<std::size_t>(resource));
  if (amount > user_room(uid, resource)) {
    const std::string setting = limits_.users.contains(uid)
                                    ? proto::text("\"", name, "\" in its entry of \"users\"")
                                    : proto::text("\"limits.", name, "\"");
    proto::refuse(Errc::limit_exceeded, "user ", uid, " has ", used(uid, resource), " of its ",
                  limits_.of(uid)[resource], " ", name, " and needs ", amount, " more; end some, or raise ",
                  setting, " in the daemon's configuration");
  }
  if (amount > node_room(resource)) {
    proto::refuse(Errc::limit_exceeded, "the daemon has spent ", node_[resource], " ", name,
                  " and can spare no more; end some clients, or raise its limit on open files");
  }
}

Charge::Charge(Accounts& accounts, std::uint32_t uid, Resource resource, std::uint64_t amount)
    : node_(&accounts.node_[resource]), user_(&accounts.users_[uid][resource]) {
  set(amount);
}

void Charge::set(std::uint64_t amount) noexcept {
  *node_ += amount - amount_;
  *user_ += amount - amount_;
  amount_ = amount;
}

}  // namespace shmbroker::core
