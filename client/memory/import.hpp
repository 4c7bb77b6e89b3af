// What is sent in place of a message that lies outside the sender's session.
//
// The original stays as it is until the copy has been sent. So after a time-out the caller still has it, and
// after a death it is still owed to the channel that it came from.
#pragma once

#include <vector>

#include "client/memory/pool.hpp"

namespace shmbroker::detail {

class Import {
 public:
  /// It copies nothing yet.
  Import(Pool& pool, Message& original) : pool_(pool), original_(original) {}
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  /// Releases the original if the message has been sent, and otherwise leaves it as it was.
  ~Import();

  /// Copies what has to be copied, which may be nothing. Parts that lie in the session are borrowed.
  Status make(Deadline& deadline);
  /// After that, the message to send.
  [[nodiscard]] Message& message() { return is_made_ ? copy_ : original_; }

 private:
  Status make_part(std::size_t index, std::span<const std::byte> bytes, Deadline& deadline);

  Pool& pool_;
  Message& original_;
  std::vector<Message> parts_;
  std::vector<std::size_t> borrowed_;  // the places of the parts that were moved out of the original
  Message copy_;
  bool is_made_ = false;
};

}  // namespace shmbroker::detail
