#include "client/memory/import.hpp"

#include <cstring>

#include "client/memory/debts.hpp"
#include "client/memory/local.hpp"
#include "client/memory/parts.hpp"
#include "client/memory/sharing.hpp"

namespace shmbroker::detail {

Import::~Import() {
  if (is_made_ && !copy_) {
    // Other shares of a local message still need its parts.
    if (MessageAccess::fields(original_).local == nullptr || !MessageAccess::has(original_, proto::frozen))
      end_debts(original_, PieceEnd::sent);
    original_.reset();
    return;
  }
  if (borrowed_.empty()) return;
  try {
    if (copy_) split_head(pool_.endpoint(), copy_, parts_);
  } catch (const std::exception&) {
    original_.reset();  // the session is over, and the parts cannot be had back
    return;
  }
  for (const std::size_t index : borrowed_)
    MessageAccess::fields(original_).local->parts()[index] = std::move(parts_[index]);
}

Status Import::make(Deadline& deadline) {
  if (MessageAccess::is_in(original_, pool_.endpoint().client())) return Status::ok;
  parts_.resize(original_.part_count());
  borrowed_.reserve(parts_.size());
  if (parts_.size() > 1) pool_.check_fits(original_.total_size(), 1);
  for (std::size_t index = 0; const std::span<const std::byte> bytes : original_.parts()) {
    if (const Status status = make_part(index++, bytes, deadline); status != Status::ok) return status;
  }
  if (parts_.size() == 1) {
    copy_ = std::move(parts_.front());
  } else if (const Status status = join(pool_, parts_, deadline, copy_); status != Status::ok) {
    return status;
  }
  is_made_ = true;
  return Status::ok;
}

Status Import::make_part(std::size_t index, std::span<const std::byte> bytes, Deadline& deadline) {
  Client& client = pool_.endpoint().client();
  Local* const local = MessageAccess::fields(original_).local;
  if (local != nullptr && !local->parts().empty()) {
    const auto lock = local->lock_parts();
    Message& part = local->parts()[index];
    const bool is_shared = MessageAccess::has(original_, proto::frozen);
    if (is_shared && MessageAccess::fields(part).client == &client)
      return share(pool_, part, deadline, parts_[index]);
    if (!is_shared && can_join_in(client, part)) {
      parts_[index] = std::move(part);
      borrowed_.push_back(index);
      return Status::ok;
    }
  }
  const Status status = pool_.allocate(bytes.size(), deadline, parts_[index]);
  if (status != Status::ok) return status;
  if (!bytes.empty()) std::memcpy(parts_[index].writable().data(), bytes.data(), bytes.size());
  client.count_copy(bytes.size());
  return Status::ok;
}

}  // namespace shmbroker::detail
