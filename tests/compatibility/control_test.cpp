// control.txt is a conversation: "> REQUEST", then "< REPLY". A line "= REPLY" answers no request there.
#include <fstream>
#include <nlohmann/json.hpp>

#include "releases.hpp"
#include "support/catch.hpp"
#include "support/fake_host.hpp"
#include "support/process.hpp"

using namespace testing;

namespace {

Words lines_of(const std::string& path) {
  Words lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// `now` has changed and dropped nothing of `then`. It may have more.
void check_kept(const std::string& then, const std::string& now) {
  REQUIRE(nlohmann::json::parse(then).contains("op"));
  for (const auto& step : nlohmann::json::diff(nlohmann::json::parse(then), nlohmann::json::parse(now))) {
    const std::string path = step.at("path");
    const bool may_vary = path == "/release" || path == "/text" || path.ends_with("/limit");
    INFO(step.dump());
    CHECK((step.at("op") == "add" || (step.at("op") == "replace" && may_vary)));
  }
}

struct Conversation {
  FakeNode node;
  core::Caller caller{{.uid = 1, .pid = 100}};

  std::string answer(const std::string& packet) {
    const auto request = proto::decode_request(packet);
    for (;; node.settle()) {
      if (const auto reply = node.broker->handle(caller, request))
        return proto::encode(proto::Envelope<proto::Reply>{request.id, *reply});
    }
  }
};

template <class... Bodies>
Words ops_of(const std::variant<Bodies...>& /*any*/) {
  return {std::string(Bodies::op)...};
}

}  // namespace

TEST_CASE("every field of each release's control messages is still read and written") {
  for (const std::string& line : lines_of(GENERATE(from_range(of_each_release("control.txt"))))) {
    const std::string packet = line.substr(2);
    INFO(line);
    check_kept(packet, line[0] == '>' ? proto::encode(proto::decode_request(packet))
                                      : proto::encode(proto::decode_reply(packet)));
  }
}

TEST_CASE("each release's requests get the replies that they got then") {
  const Words lines = lines_of(GENERATE(from_range(of_each_release("control.txt"))));
  REQUIRE(!lines.empty());
  Conversation conversation;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    INFO(lines[at]);
    if (lines[at][0] == '>') check_kept(lines.at(at + 1).substr(2), conversation.answer(lines[at].substr(2)));
  }
}

TEST_CASE("this release has recorded each kind of control message") {
  const std::string recorded = read_file(of_this_release("control.txt"));
  for (const Words& ops : {ops_of(proto::Request{}), ops_of(proto::Reply{})}) {
    for (const std::string& op : ops) CHECK_HAS(recorded, "\"op\":\"" + op + "\"");
  }
}

TEST_CASE("record the replies to this release's requests", "[.record]") {
  Conversation conversation;
  std::string text;
  for (const std::string& line : lines_of(of_this_release("control.txt"))) {
    if (line[0] != '<') text += line + "\n";
    if (line[0] == '>') text += "< " + conversation.answer(line.substr(2)) + "\n";
  }
  REQUIRE(!text.empty());
  write_file(of_this_release("control.txt"), text);
}
