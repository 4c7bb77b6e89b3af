// The nanomsg transport against plain nng sockets.
#include <nng/nng.h>
#include <nng/protocol/pipeline0/pull.h>
#include <nng/protocol/pipeline0/push.h>

#include <sys/wait.h>

#include "support/wiring.hpp"

using namespace testing;

TEST_CASE("plain nng sockets exchange messages of one part as they are") {
  const Wire wire("nanomsg/tcp");
  const Port other;
  const std::string common = ",transport=nanomsg,method=bind,address=";
  Session session = open_with(
      {"name=out,type=push" + common + wire.address(), "name=in,type=pull" + common + other.address()});
  Sender out = session.sender("out");
  Receiver in = session.receiver("in");
  nng_socket pull;
  nng_socket push;
  REQUIRE(nng_pull0_open(&pull) + nng_push0_open(&push) == 0);
  REQUIRE(nng_dial(pull, wire.address().c_str(), nullptr, 0) +
              nng_dial(push, other.address().c_str(), nullptr, 0) ==
          0);

  out.send(message_of(session, {"hello"}));
  std::string got(16, '\0');
  std::size_t size = got.size();
  CHECK(nng_recv(pull, got.data(), &size, 0) == 0);
  CHECK(got.substr(0, size) == "hello");

  std::string malformed = "\x89shmbroker\r\n\x1a\x9e\xd7\x02" + std::string(16, '\x7f');
  CHECK(nng_send(push, malformed.data(), malformed.size(), 0) + nng_send(push, got.data(), size, 0) == 0);
  CHECK_HAS(ERROR_OF(in.try_receive(patience)).what(),
            "channel \"in\": a peer sent a multipart message that is malformed");
  CHECK(words_of(in.try_receive(patience).value()) == Words{"hello"});
  nng_close(pull);
  nng_close(push);
}

TEST_CASE("a child of a process that has used nanomsg gets an error from it and not an abort") {
  const Wire wire("nanomsg/tcp");
  open_with({wire.end("pull", "bind")}).receiver("c").close();
  const pid_t child = os::check(::fork(), "fork");
  if (child == 0) {
    try {
      open_with({wire.end("pull", "bind")}).receiver("c").close();
    } catch (const Error& error) {
      ::_exit(error.errc() == Errc::forked ? 0 : 2);
    }
    ::_exit(1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}
