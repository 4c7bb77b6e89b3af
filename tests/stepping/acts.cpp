#include "acts.hpp"

namespace stepping::acts {

void allocate(Hands& hands) { hands.held[0] = hands.out.allocate(message_size); }

void allocate_both(Hands& hands) { hands.out.allocate_batch(message_size, hands.held); }

void send(Hands& hands) { hands.out.send(std::move(hands.held[0])); }

void send_both(Hands& hands) { hands.out.send_batch(hands.held); }

void receive(Hands& hands) { hands.held[0] = hands.in->receive().value(); }

void receive_both(Hands& hands) {
  for (std::span<Message> empty = hands.held; !empty.empty();)
    empty = empty.subspan(hands.in->receive_batch(empty).value());
}

void release(Hands& hands) { hands.held[0].reset(); }

void acknowledge(Hands& hands) { hands.held[0].acknowledge(); }

void request(Hands& hands) { hands.held[1] = hands.out.request(std::move(hands.held[0])).value(); }

void request_and_give_up(Hands& hands) {
  static_cast<void>(hands.out.try_request(hands.held[0], std::chrono::seconds(0)));
}

void reply(Hands& hands) { hands.in->reply(std::move(hands.held[1])); }

void reply_with_request(Hands& hands) { hands.in->reply(std::move(hands.held[0])); }

void share_and_send(Hands& hands) { hands.out.send(hands.held[0].share()); }

void slice_and_send(Hands& hands) { hands.out.send(hands.held[0].slice(0, message_size)); }

void join_and_send(Hands& hands) { hands.out.send(Message::join(hands.held)); }

void split_and_send(Hands& hands) {
  hands.held[0].split(hands.held);
  send_both(hands);
}

void make_block_and_send(Hands& hands) { hands.out.send(hands.region.message(0, message_size)); }

void swap_for_share(Hands& hands) { hands.held[0] = hands.held[0].share(); }

}  // namespace stepping::acts
