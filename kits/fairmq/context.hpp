// What the objects of one transport share.
#pragma once

#include <fairmq/ProgOptions.h>

#include <atomic>
#include <chrono>

#include <shmbroker/shmbroker.hpp>

namespace shmbroker::fairmq {

namespace mq = fair::mq;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

class Context {
 public:
  /// Joins the session that the options name. `config` may be null.
  Context(const std::string& device, const mq::ProgOptions* config);

  /// Tries as often as the options say. Throws mq::MessageBadAlloc.
  shmbroker::Message allocate(std::size_t size, std::size_t alignment) {
    try {
      Result<shmbroker::Message> message = session.try_allocate(size, align(alignment), milliseconds(0));
      return message ? std::move(*message) : allocate_again(size, alignment);
    } catch (const Error& error) {
      refuse_allocation(error);
    }
  }

  Session session;
  /// It only ends waits, which look at it every 100 ms.
  std::atomic<bool> is_interrupted{false};

 private:
  static std::align_val_t align(std::size_t alignment) {
    return std::align_val_t{std::max<std::size_t>(alignment, 1)};
  }
  shmbroker::Message allocate_again(std::size_t size, std::size_t alignment);
  [[noreturn]] static void refuse_allocation(const Error& error);

  int attempts_ = 1;  // below 0, with no end
  milliseconds interval_{50};
};

/// A segment of FairMQ's is one of the session, under this word and its id.
constexpr std::string_view segment_word = "segment ";
constexpr std::string_view region_word = "region ";

/// Throws mq::TransportError. With `as_used`, it commits nothing.
void lock_in_memory(std::span<const std::byte> bytes, bool as_used);

}  // namespace shmbroker::fairmq
