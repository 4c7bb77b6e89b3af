#include "audit.hpp"

#include "support/daemon.hpp"

namespace stepping {

std::vector<Message> take_all(Receiver& in) {
  // The end of a stream is reported once, so this goes on to the time-out.
  for (std::vector<Message> all;;) {
    Result<Message> message = in.try_receive(std::chrono::seconds(0));
    if (message.status() == Status::timeout) return all;
    if (message) all.push_back(std::move(*message));
  }
}

std::string numbers_in(const Message& message) {
  std::string text;
  for (const auto part : message.parts())
    text += (text.empty() ? "" : "+") + std::to_string(testing::number_in(part));
  return text;
}

void note(std::string& outcome, const std::string& label, const std::string& value) {
  if (!value.empty()) outcome += (outcome.empty() ? "" : ", ") + label + " " + value;
}

void note(std::string& outcome, const std::string& label, std::uint64_t count) {
  if (count != 0) note(outcome, label, std::to_string(count));
}

void require_in_use(std::uint64_t messages, std::uint64_t buffers) {
  const SessionInfo info = testing::inspect();
  std::uint64_t used = info.segments.at(0).buffers;
  for (const MemoryInfo& region : info.regions) used += region.buffers;
  if (info.live_messages == messages && used == buffers) return;
  throw std::runtime_error("the living hold " + std::to_string(messages) + " messages in " +
                           std::to_string(buffers) + " buffers, but the session has " +
                           std::to_string(info.live_messages) + " in " + std::to_string(used));
}

void require_accounts_at_zero() {
  if (!testing::accounts_are_zero()) throw std::runtime_error("the accounts do not end at zero");
}

}  // namespace stepping
