#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace shmbroker::io {

/// Destroys things on a thread of its own. The last close of a large memfd frees its pages, which takes
/// seconds, and closing a descriptor that a stranger sent may take as long as the stranger likes.
class Janitor {
 public:
  Janitor() {
    std::thread([queue = queue_] { queue->work(); }).detach();  // an exit must not wait for it
  }
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor() { queue_->push(nullptr); }

  template <class T>
  void dispose(T thing) {
    queue_->push(std::make_shared<T>(std::move(thing)));
  }

 private:
  class Queue {
   public:
    /// Null ends the thread.
    void push(std::shared_ptr<void> thing) {
      const std::lock_guard lock(mutex_);
      things_.push_back(std::move(thing));
      filled_.notify_one();
    }

    void work() {
      for (bool last = false; !last;) {
        std::vector<std::shared_ptr<void>> batch;
        std::unique_lock lock(mutex_);
        filled_.wait(lock, [&] { return !things_.empty(); });
        batch.swap(things_);
        last = batch.back() == nullptr;
      }
    }

   private:
    std::mutex mutex_;
    std::condition_variable filled_;
    std::vector<std::shared_ptr<void>> things_;
  };

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace shmbroker::io
