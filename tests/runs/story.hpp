// What a receiver sees, as words: "3" for the message of that number, "#7" for a mark, or a status.
#pragma once

#include <csignal>

#include "support/fixture.hpp"

namespace testing {

constexpr Pattern broadcast = Pattern::broadcast;

inline std::string next_word(Receiver& in, Timeout timeout = patience) {
  const Result<Message> next = in.try_receive(timeout);
  if (next) return std::to_string(number_of(*next));
  return next.status() == Status::mark ? "#" + std::to_string(in.last_mark())
                                       : std::string(to_string(next.status()));
}

inline std::string story(Receiver& in, std::size_t words) {
  std::string text = next_word(in);
  while (--words != 0 && !text.ends_with("timeout")) text += " " + next_word(in);
  return text;
}

/// Each look at the session has the daemon catch up first, so nothing is under way after it.
inline bool has_nothing(Receiver& in) {
  for (int round = 0; round < 4; ++round) {
    inspect();
    if (next_word(in, 0s) != "timeout") return false;
  }
  return true;
}

inline ChannelInfo channel_info(const std::string& name = "c") {
  const SessionInfo session = inspect();
  const auto found = std::ranges::find(session.channels, name, &ChannelInfo::name);
  REQUIRE(found != session.channels.end());
  return *found;
}

inline Words shmctl(Words words) {
  words.insert(words.begin(), program("shmctl"));
  return words;
}

}  // namespace testing
