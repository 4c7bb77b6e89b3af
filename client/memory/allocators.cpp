#include "client/memory/allocators.hpp"

namespace shmbroker::detail {

Allocators::Loan::Loan(Client& client) : lender_(static_cast<Allocators&>(client.attachment())) {
  if (!lender_.is_first_lent_.exchange(true, proto::acquire)) [[likely]]
    return;
  std::unique_lock lock(lender_.mutex_);
  if (lender_.idle_.empty()) {
    lender_.idle_.reserve(lender_.idle_.capacity() + 1);  // so that giving it back cannot fail
    lock.unlock();
    allocator_ = std::make_unique<Allocator>(client);
  } else {
    allocator_ = std::move(lender_.idle_.back());
    lender_.idle_.pop_back();
  }
}

Allocators::Loan::~Loan() {
  if (!allocator_) [[likely]] {
    lender_.is_first_lent_.store(false, std::memory_order_release);
    return;
  }
  const std::lock_guard lock(lender_.mutex_);
  lender_.idle_.push_back(std::move(allocator_));
}

}  // namespace shmbroker::detail
