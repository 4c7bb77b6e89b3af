#include <poll.h>
#include <shmbroker/shmbroker.h>

#include <cstring>
#include <thread>

#include "support/fixture.hpp"

using namespace testing;

namespace {

template <class... Texts>
std::array<const char*, sizeof...(Texts) + 1> list_of(Texts... texts) {
  return {texts..., nullptr};
}

std::string text_in(const shmb_message& message) {
  return {static_cast<const char*>(shmb_message_data(&message)), shmb_message_size(&message)};
}

struct InC {
  InC() {
    REQUIRE(shmb_session_open("s", list_of("size=8MiB", "connect_timeout=2.5").data(), &session) == SHMB_OK);
  }
  InC(const InC&) = delete;
  InC& operator=(const InC&) = delete;
  ~InC() {
    shmb_sender_close(out);
    shmb_receiver_close(in);
    CHECK(accounts_are_zero());
    shmb_session_close(session);
  }

  [[nodiscard]] shmb_message saying(std::string_view text) const {
    shmb_message message{};
    REQUIRE(shmb_session_allocate(session, text.size(), SHMB_FOREVER, &message) == SHMB_OK);
    std::memcpy(shmb_message_writable(&message), text.data(), text.size());
    return message;
  }

  Daemon daemon;
  shmb_session* session = nullptr;
  shmb_sender* out = nullptr;
  shmb_receiver* in = nullptr;
};

}  // namespace

TEST_CASE("in C a failure is a status with a text, and leaves the results alone") {
  InC c;
  const auto refusal_of = [&](const char* option) {
    CHECK(shmb_sender_open(c.session, "c", list_of(option).data(), &c.out) == SHMB_INVALID_ARGUMENT);
    CHECK(c.out == nullptr);
    return std::string(shmb_last_error());
  };
  CHECK_HAS(refusal_of("capcity=4"), "did you mean \"capacity\"");
  CHECK_HAS(refusal_of("capacity"), "write name=value");
  CHECK_HAS(refusal_of("capacity=many"), "option \"capacity\"");
  CHECK_HAS(refusal_of("link=rnig"), "ring");
  CHECK_HAS(refusal_of("lossy=maybe"), "true or false");
  CHECK(shmb_sender_open(nullptr, "c", nullptr, &c.out) == SHMB_INVALID_ARGUMENT);
  CHECK(shmb_sender_open(c.session, nullptr, nullptr, &c.out) == SHMB_INVALID_ARGUMENT);

  shmb_message held{};
  shmb_message message{};
  CHECK(shmb_session_allocate(c.session, gib, 0, &message) == SHMB_TOO_LARGE);
  REQUIRE(shmb_session_allocate(c.session, 6 * mib, 0, &held) == SHMB_OK);
  CHECK(shmb_session_allocate(c.session, 6 * mib, 0.01, &message) == SHMB_TIMEOUT);
  CHECK_HAS(shmb_last_error(), "6 MiB");
  CHECK((shmb_message_is_empty(&message) && shmb_message_writable(&message) == nullptr));
  CHECK(std::string(shmb_status_name(SHMB_TOO_LARGE)) + shmb_status_name(SHMB_MARK) == "too_largemark");
  shmb_message_release(&held);
}

TEST_CASE("in C messages are shared, sent in batches, awaited on a descriptor and split") {
  InC c;
  REQUIRE(shmb_sender_open(c.session, "c", list_of("capacity=2").data(), &c.out) == SHMB_OK);
  REQUIRE(shmb_receiver_open(c.session, "c", nullptr, &c.in) == SHMB_OK);
  std::array<shmb_message, 3> messages{c.saying("abcdef")};
  std::array<shmb_message, 2> parts{};
  CHECK(shmb_message_shrink(messages.data(), 4) == SHMB_OK);
  CHECK(shmb_message_share(messages.data(), &messages[2]) == SHMB_OK);
  for (const std::size_t i : {0U, 1U})
    CHECK(shmb_message_slice(messages.data(), 2 * i, 2, &parts.at(i)) == SHMB_OK);
  CHECK(shmb_message_join(parts.data(), 2, &messages[1]) == SHMB_OK);
  CHECK(shmb_sender_send_batch(c.out, messages.data(), 3, 0) == SHMB_TIMEOUT);
  CHECK(text_in(messages[2]) == "abcd");

  pollfd readable{.fd = -1, .events = POLLIN, .revents = 0};
  REQUIRE(shmb_receiver_fd(c.in, &readable.fd) == SHMB_OK);
  CHECK(::poll(&readable, 1, -1) == 1);
  std::size_t count = 0;
  CHECK(shmb_receiver_receive_batch(c.in, SHMB_FOREVER, messages.data(), 3, &count) == SHMB_OK);
  REQUIRE(count == 2);
  CHECK(shmb_message_split(&messages[1], parts.data(), 2) == SHMB_OK);
  CHECK(text_in(parts[1]) == "cd");
  for (shmb_message& part : parts) shmb_message_release(&part);

  shmb_receiver_interrupt(c.in);
  CHECK(shmb_receiver_receive(c.in, SHMB_FOREVER, messages.data()) == SHMB_INTERRUPTED);
  shmb_receiver_resume(c.in);
  shmb_sender_abort(std::exchange(c.out, nullptr));
  CHECK(shmb_receiver_receive(c.in, SHMB_FOREVER, messages.data()) == SHMB_PEER_LOST);
}

TEST_CASE("in C a request gets its reply") {
  InC c;
  REQUIRE(shmb_receiver_open(c.session, "c", list_of("pattern=request").data(), &c.in) == SHMB_OK);
  std::jthread server([&] {
    shmb_message request{};
    if (shmb_receiver_receive(c.in, SHMB_FOREVER, &request) == SHMB_OK) shmb_receiver_reply(c.in, &request);
  });
  REQUIRE(shmb_sender_open(c.session, "c", nullptr, &c.out) == SHMB_OK);
  shmb_message message = c.saying("ping");
  CHECK(shmb_sender_request(c.out, &message, SHMB_FOREVER, &message) == SHMB_OK);
  CHECK(text_in(message) == "ping");
  shmb_message_release(&message);
  std::uint64_t undelivered = 1;
  CHECK((shmb_sender_finish(c.out, 1, &undelivered) == SHMB_OK && undelivered == 0));
  CHECK(shmb_sender_drain(c.out, 0, 0) == SHMB_CLOSED);
}
