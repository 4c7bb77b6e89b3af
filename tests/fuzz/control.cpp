// Each line is a packet from one client. Whatever they say, the core replies, and the accounts end at zero.
#include <sstream>

#include "support/fake_host.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace testing;
  FakeNode node;
  core::Caller caller{{.uid = 1}};
  std::istringstream packets(std::string(reinterpret_cast<const char*>(data), size));
  for (std::string packet; std::getline(packets, packet);) {
    proto::Envelope<proto::Request> request;
    try {
      request = proto::decode_request(packet);
    } catch (const proto::Refusal&) {
      continue;
    }
    proto::decode_reply(
        proto::encode(proto::Envelope<proto::Reply>{request.id, node.ask(caller, request.body)}));
  }
  node.restart();
  node.settle();
  core::Registry& registry = node.broker->registry();
  while (!registry.sessions().empty())
    registry.end(*registry.sessions().begin()->second, proto::Fate::purged, "");
  if (node.broker->accounts().node_used() != core::Amounts{}) std::abort();
  return 0;
}
