#pragma once

#include "support/catch.hpp"
#include "support/daemon.hpp"

namespace testing {

/// This process is a client of the session "s", whose accounts must be at zero after the test.
/// The test runs on both links.
struct Fixture {
  Daemon daemon;
  Link link = GENERATE(Link::ring, Link::zeromq);
  Session session;

  explicit Fixture(std::uint64_t size = 256 * mib) : session(Session::open("s", {.size = size})) {}
  Fixture(const Fixture&) = delete;
  Fixture& operator=(const Fixture&) = delete;
  ~Fixture() { CHECK(accounts_are_zero()); }

  Sender sender(ChannelOptions options = {}, const std::string& channel = "c") {
    options.link = link;
    return session.sender(channel, options);
  }
  Receiver receiver(ChannelOptions options = {}, const std::string& channel = "c") {
    options.link = link;
    return session.receiver(channel, options);
  }
  [[nodiscard]] std::string with_link(const std::string& command) const {
    return command + " link=" + name_of(link);
  }
};

}  // namespace testing
