// What a traced client holds, and the calls of the SDK that the tests single-step it through.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <shmbroker/shmbroker.hpp>

namespace stepping {

using namespace shmbroker;

constexpr std::size_t message_size = 1024;

/// The objects of a Puppet. They live in its process.
struct Hands {
  Session session;
  std::optional<Receiver> in;
  Sender out;
  Region region;
  std::array<Message, 2> held;
  std::vector<Receiver> others;  // more receivers, which only stay open
  std::vector<Message> kept;     // more messages, which the acts below leave alone
  std::uint64_t answer = 0;      // for the test to read when an act is over
};

/// Each act works on Hands::held: on the first message, or on both.
namespace acts {

void allocate(Hands& hands);
void allocate_both(Hands& hands);
void send(Hands& hands);
void send_both(Hands& hands);
void receive(Hands& hands);
void receive_both(Hands& hands);
void release(Hands& hands);
void acknowledge(Hands& hands);

void request(Hands& hands);
void request_and_give_up(Hands& hands);
void reply(Hands& hands);
void reply_with_request(Hands& hands);

// These end with a send, so that a receiver can tell whether they were complete.
void share_and_send(Hands& hands);
void slice_and_send(Hands& hands);
void join_and_send(Hands& hands);
void split_and_send(Hands& hands);
/// Sends the first bytes of Hands::region.
void make_block_and_send(Hands& hands);

/// Keeps a share of the message in place of the message itself.
void swap_for_share(Hands& hands);

}  // namespace acts
}  // namespace stepping
