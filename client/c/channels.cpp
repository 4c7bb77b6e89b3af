#include "client/c/handles.hpp"
#include "client/c/option_text.hpp"

using namespace shmbroker::c;  // NOLINT(google-build-using-namespace)

shmb_status shmb_sender_open(shmb_session* session, const char* channel, const char* const* options,
                             shmb_sender** sender) {
  return open_handle(sender, [&] {
    return given(session).sender(text_of(channel), parse_options<shmbroker::ChannelOptions>(options));
  });
}

void shmb_sender_close(shmb_sender* sender) { delete sender; }

void shmb_sender_abort(shmb_sender* sender) {
  if (sender != nullptr) sender->abort();
  delete sender;
}

shmb_status shmb_sender_finish(shmb_sender* sender, double timeout, uint64_t* undelivered) {
  return guarded([&] {
    const shmbroker::Status status = given(sender).finish(seconds(timeout));
    if (status != shmbroker::Status::ok) set_last_error(sender->explain_loss());
    if (undelivered != nullptr) *undelivered = sender->undelivered();
    return status;
  });
}

shmb_status shmb_sender_allocate(shmb_sender* sender, size_t size, double timeout, shmb_message* message) {
  return allocate(sender, size, 64, timeout, message);
}

shmb_status shmb_sender_allocate_aligned(shmb_sender* sender, size_t size, size_t alignment, double timeout,
                                         shmb_message* message) {
  return allocate(sender, size, alignment, timeout, message);
}

shmb_status shmb_sender_send(shmb_sender* sender, shmb_message* message, double timeout) {
  return guarded([&] { return given(sender).try_send(inside(message), seconds(timeout)); });
}

shmb_status shmb_sender_send_batch(shmb_sender* sender, shmb_message* messages, size_t count,
                                   double timeout) {
  return guarded([&] { return given(sender).try_send_batch(inside(messages, count), seconds(timeout)); });
}

shmb_status shmb_sender_request(shmb_sender* sender, shmb_message* message, double timeout,
                                shmb_message* reply) {
  return guarded([&] {
    return fill(inside(reply), [&] { return given(sender).try_request(inside(message), seconds(timeout)); });
  });
}

shmb_status shmb_sender_mark(shmb_sender* sender, uint64_t number, double timeout) {
  return guarded([&] { return given(sender).try_mark(number, seconds(timeout)); });
}

shmb_status shmb_sender_wait_for_receivers(shmb_sender* sender, size_t count, double timeout) {
  return guarded([&] { return given(sender).try_wait_for_receivers(count, seconds(timeout)); });
}

shmb_status shmb_sender_drain(shmb_sender* sender, size_t at_most, double timeout) {
  return guarded([&] { return given(sender).try_drain(at_most, seconds(timeout)); });
}

shmb_status shmb_sender_receivers(shmb_sender* sender, size_t* count) {
  return guarded([&] { given(count) = given(sender).receivers(); });
}

shmb_status shmb_sender_last_mark(shmb_sender* sender, uint64_t* number) {
  return guarded([&] { given(number) = given(sender).last_mark(); });
}

shmb_status shmb_sender_fd(shmb_sender* sender, int* fd) {
  return guarded([&] { given(fd) = given(sender).fd(); });
}

void shmb_sender_interrupt(shmb_sender* sender) {
  if (sender != nullptr) sender->interrupt();
}

void shmb_sender_resume(shmb_sender* sender) {
  if (sender != nullptr) sender->resume();
}

shmb_status shmb_receiver_open(shmb_session* session, const char* channel, const char* const* options,
                               shmb_receiver** receiver) {
  return open_handle(receiver, [&] {
    return given(session).receiver(text_of(channel), parse_options<shmbroker::ChannelOptions>(options));
  });
}

void shmb_receiver_close(shmb_receiver* receiver) { delete receiver; }

void shmb_receiver_abort(shmb_receiver* receiver) {
  if (receiver != nullptr) receiver->abort();
  delete receiver;
}

shmb_status shmb_receiver_receive(shmb_receiver* receiver, double timeout, shmb_message* message) {
  return guarded([&] {
    inside(message).reset();  // first, since a sender may be waiting for its memory
    return fill(inside(message), [&] { return given(receiver).try_receive(seconds(timeout)); });
  });
}

shmb_status shmb_receiver_receive_batch(shmb_receiver* receiver, double timeout, shmb_message* messages,
                                        size_t capacity, size_t* count) {
  return guarded([&] {
    return fill(given(count), [&] {
      return given(receiver).try_receive_batch(inside(messages, capacity), seconds(timeout));
    });
  });
}

shmb_status shmb_receiver_reply(shmb_receiver* receiver, shmb_message* message) {
  return guarded([&] {
    return given(receiver).reply(std::move(inside(message))) ? shmbroker::Status::ok
                                                             : shmbroker::Status::peer_lost;
  });
}

shmb_status shmb_receiver_last_mark(shmb_receiver* receiver, uint64_t* number) {
  return guarded([&] { given(number) = given(receiver).last_mark(); });
}

shmb_status shmb_receiver_missed(shmb_receiver* receiver, uint64_t* count) {
  return guarded([&] { given(count) = given(receiver).missed(); });
}

shmb_status shmb_receiver_senders(shmb_receiver* receiver, size_t* count) {
  return guarded([&] { given(count) = given(receiver).senders(); });
}

shmb_status shmb_receiver_fd(shmb_receiver* receiver, int* fd) {
  return guarded([&] { given(fd) = given(receiver).fd(); });
}

void shmb_receiver_interrupt(shmb_receiver* receiver) {
  if (receiver != nullptr) receiver->interrupt();
}

void shmb_receiver_resume(shmb_receiver* receiver) {
  if (receiver != nullptr) receiver->resume();
}
