// Checks of a session after a death. They throw when a promise is broken.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "acts.hpp"

namespace stepping {

/// Everything that is queued for the receiver now.
std::vector<Message> take_all(Receiver& in);

/// The numbers of the message's parts, as in "1+2". Throws if a byte is not as it was written.
std::string numbers_in(const Message& message);

/// Adds "LABEL VALUE" to a list such as "arrived 1 2, lost 1", unless the value is empty or 0.
void note(std::string& outcome, const std::string& label, const std::string& value);
void note(std::string& outcome, const std::string& label, std::uint64_t count);

/// The session must have exactly that many messages and buffers in use. With a leak it has more, and with a
/// buffer that was freed under its owner it has fewer.
void require_in_use(std::uint64_t messages, std::uint64_t buffers);

/// Allocates and overwrites free buffers, which damages any that still has an owner.
template <class Allocator>
void overwrite_free_buffers(Allocator& allocator) {
  std::vector<Message> all(32);
  for (Message& message : all) {
    message = allocator.allocate(message_size);
    std::memset(message.writable().data(), 0xff, message_size);
  }
}

void require_accounts_at_zero();

}  // namespace stepping
