// The pools of a client that belong to no sender. A thread borrows one for a call, so that one which waits
// holds up no other.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class Allocators final : public Client::Attachment {
  struct Allocator;

 public:
  explicit Allocators(Client& client) : first_(std::make_unique<Allocator>(client)) {}

  class Loan {
   public:
    /// The client has Allocators attached.
    explicit Loan(Client& client);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    [[nodiscard]] Pool& pool() const { return (allocator_ ? allocator_ : lender_.first_)->pool; }

   private:
    Allocators& lender_;
    std::unique_ptr<Allocator> allocator_;  // if another thread has the first
  };

 private:
  struct Allocator {
    explicit Allocator(Client& client)
        : endpoint(client, open_endpoint(client, {}, client.subject()), Wait::adaptive), pool(endpoint) {}
    Endpoint endpoint;
    Pool pool;
  };

  std::unique_ptr<Allocator> first_;
  std::atomic<bool> is_first_lent_{false};  // a mutex would cost a lone thread four atomic operations
  std::mutex mutex_;
  std::vector<std::unique_ptr<Allocator>> idle_;
};

}  // namespace shmbroker::detail
