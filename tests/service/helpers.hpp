#pragma once

#include <map>
#include <sstream>

#include "support/catch.hpp"
#include "support/daemon.hpp"

namespace testing {

/// Every character that a valid name may have and some output format treats specially.
constexpr const char* awkward_name = R"(a"b\n \N &amp; <i>{x="1"},$(y) 日本)";

inline Words shmctl(Words words) {
  words.insert(words.begin(), program("shmctl"));
  return words;
}

inline bool is_installed(const std::string& tool) {
  return run({"sh", "-c", "command -v " + tool}).status == 0;
}

inline bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

inline Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

inline Words lines_with(const std::string& text, const std::string& part) {
  Words lines = lines_of(text);
  std::erase_if(lines, [&](const std::string& line) { return !has(line, part); });
  return lines;
}

/// source -> "raw" -> stage -> "cooked" -> sink, in session "s". The source never stops; the others do as
/// told.
struct Pipeline {
  Pipeline() { source.start("send count=1000000 size=1k"); }

  /// Returns when the stage has taken `count` more, and the source waits for it again.
  void forward(std::uint64_t count) {
    stage.tell("forward count=" + std::to_string(count));
    REQUIRE(eventually([] { return inspect().channels.at(0).queued_messages == 8; }));
    REQUIRE(comes_to_wait(WaitReason::room));
  }

  Actor stage{
      {"open name=stage size=16M", "receiver channel=raw capacity=8", "sender channel=cooked capacity=8"}};
  Actor sink{{"open name=sink", "receiver channel=cooked"}};
  Actor source{{"open name=source", "sender channel=raw"}};
};

}  // namespace testing
