// A program built against an earlier header passes shorter structs. These call the library as its inline
// code does.
#include <shmbroker/workers.hpp>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;

namespace {

template <class Struct, class Field>
std::size_t size_before(Field Struct::*field) {
  const Struct whole;
  return static_cast<std::size_t>(reinterpret_cast<const char*>(&(whole.*field)) -
                                  reinterpret_cast<const char*>(&whole));
}

template <class Struct, class Field>
bool ends_with(Field Struct::*field) {
  return size_before(field) + sizeof(Field) == sizeof(Struct);
}

}  // namespace

TEST_CASE("no option struct ends in padding, from which a later release would read a new field") {
  CHECK(ends_with(&ChannelOptions::label));
  CHECK(ends_with(&NodeOptions::connect_timeout));
  CHECK(ends_with(&PurgeOptions::retained));
  CHECK(ends_with(&RegionOptions::flags));
  CHECK(ends_with(&SessionOptions::segment_name));
  CHECK(ends_with(&workers::Job::collect));
  CHECK(ends_with(&workers::Options::session_size));
}

TEST_CASE("the library reads no option beyond the caller's struct") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = 8 * mib, .cap = mib}, size_before(&SessionOptions::cap));
  const Sender out =
      session.sender("c", {.link = Link::ring, .capacity = 7}, size_before(&ChannelOptions::capacity));
  const SessionInfo info = inspect();
  CHECK((info.size_bytes == 8 * mib && !info.clients.at(0).cap_bytes));
  CHECK((info.channels.at(0).link == Link::ring && info.channels.at(0).capacity == 1024));
}

TEST_CASE("a worker pool reads nothing beyond the caller's structs") {
  using namespace workers;
  const Job job{.process = [](const Event& /*event*/, std::string& /*result*/) {},
                .read = [](const std::string& /*input*/, Events& events) { events.emit_copy({}); },
                .start = [](std::size_t /*worker*/) { FAIL("an earlier Job has no `start`"); }};
  const Options options{.inputs = Words{"a", "b"}, .workers = 0, .attempts = 0};
  Report report;
  workers::detail::run(job, size_before(&Job::start), options, size_before(&Options::attempts), report,
                       sizeof report);
  CHECK((report.exit_status == 0 && report.events == 2));
}
