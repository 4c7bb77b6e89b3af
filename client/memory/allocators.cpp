#include "client/memory/allocators.hpp"

namespace shmbroker::detail {

Allocators::Loan::Loan(Allocators& lender) : lender_(lender) {
  std::unique_lock lock(lender.mutex_);
  if (lender.idle_.empty()) {
    lender.idle_.reserve(lender.idle_.capacity() + 1);  // so that giving it back cannot fail
    lock.unlock();
    allocator_ = std::make_unique<Allocator>(lender.client_);
  } else {
    allocator_ = std::move(lender.idle_.back());
    lender.idle_.pop_back();
  }
}

Allocators::Loan::~Loan() {
  const std::lock_guard lock(lender_.mutex_);
  lender_.idle_.push_back(std::move(allocator_));
}

}  // namespace shmbroker::detail
