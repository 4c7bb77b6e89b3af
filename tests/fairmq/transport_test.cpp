// FairMQ's transport interface, in a program that links the kit.
#include <fairmq/Channel.h>
#include <fairmq/MemoryResourceTools.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/TransportFactory.h>
#include <fairmq/Transports.h>
#include <sys/mman.h>

#include <future>
#include <mutex>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;
namespace mq = fair::mq;

namespace {

using Factory = std::shared_ptr<mq::TransportFactory>;
constexpr int patience_ms = 60'000;
constexpr auto timed_out = static_cast<std::int64_t>(mq::TransferCode::timeout);

Factory make_factory(std::size_t size = 16 * mib, std::uint16_t segment = 0) {
  mq::ProgOptions options;
  options.SetProperty<std::string>("session", "s");
  options.SetProperty<std::size_t>("shm-segment-size", size);
  options.SetProperty<std::uint16_t>("shm-segment-id", segment);
  return mq::TransportFactory::CreateTransportFactory("shmem", "tester", &options);
}

struct Pipe {
  Daemon daemon;
  Factory factory = make_factory();
  mq::Channel out;
  mq::Channel in;

  explicit Pipe(const std::string& sending = "push", const std::string& receiving = "pull")
      : out("out", sending, factory), in("in", receiving, factory) {
    REQUIRE((in.Bind("ipc://data") && out.Connect("ipc://data")));
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() = default;
};

std::string text_of(const mq::Message& message) {
  return {static_cast<const char*>(message.GetData()), message.GetSize()};
}

void send_text(mq::Channel& channel, const std::string& text) {
  mq::MessagePtr message = channel.NewSimpleMessage(text);
  REQUIRE(channel.Send(message, patience_ms) == std::ssize(text));
}

std::string receive_text(mq::Channel& channel) {
  mq::MessagePtr message = channel.NewMessage();
  REQUIRE(channel.Receive(message, patience_ms) >= 0);
  return text_of(*message);
}

}  // namespace

TEST_CASE("FairMQ's messages are aligned, copied, cut and rebuilt") {
  Pipe test;
  mq::MessagePtr message = test.factory->CreateMessage(12 * mib, mq::Alignment{4096});
  CHECK(inspect().used_bytes == 12 * mib);
  CHECK(std::bit_cast<std::uintptr_t>(message->GetData()) % 4096 == 0);
  CHECK_THROWS_AS(test.factory->CreateMessage(12 * mib), mq::MessageBadAlloc);
  CHECK((!message->SetUsedSize(13 * mib) && message->SetUsedSize(5)));
  CHECK(test.factory->CreateMessage(12 * mib)->GetSize() == 12 * mib);

  std::memcpy(message->GetData(), "hello", 5);
  const mq::MessagePtr copy = test.factory->CreateMessage();
  copy->Copy(*message);
  CHECK((copy->GetData() == message->GetData() && copy->SetUsedSize(4)));
  CHECK((test.out.Send(message) == 5 && message->GetSize() == 5));
  CHECK((receive_text(test.in) == "hello" && text_of(*copy) == "hell"));

  std::string own = "mine";
  message->Rebuild(
      own.data(), own.size(), [](void*, void* hint) { static_cast<std::string*>(hint)->clear(); }, &own);
  CHECK((own.empty() && text_of(*message) == "mine"));
}

TEST_CASE("FairMQ's parts arrive whole, empty ones and those of its memory resource included") {
  Pipe test;
  std::pmr::vector<char> letters({'a', 'b'}, test.factory->GetMemoryResource());
  const void* const place = letters.data();
  mq::Parts parts(test.out.NewSimpleMessage("head"), test.out.NewMessage(),
                  mq::getMessage(std::move(letters)));
  CHECK(test.out.Send(parts) == 6);
  mq::Parts got;
  REQUIRE((test.in.Receive(got, patience_ms) == 6 && got.Size() == 3));
  CHECK((text_of(got[0]) == "head" && got[1].GetData() == nullptr && got[2].GetData() == place));
  CHECK((test.in.GetMessagesRx() == 1 && test.in.GetBytesRx() == 6));
}

TEST_CASE("FairMQ's pair, req and rep work, and its pub is refused") {
  const bool is_pair = GENERATE(true, false);
  Pipe test(is_pair ? "pair" : "req", is_pair ? "pair" : "rep");
  for (const std::string round : {"1", "2"}) {
    send_text(test.out, "question " + round);
    CHECK(receive_text(test.in) == "question " + round);
    send_text(test.in, "answer " + round);
    CHECK(receive_text(test.out) == "answer " + round);
  }
  CHECK(test.in.GetNumberOfConnectedPeers() == 1);
  CHECK_THROWS_AS(test.factory->CreateSocket("pub", "news"), mq::SocketError);
}

TEST_CASE("FairMQ's time-outs and interrupts end waits, and nothing else") {
  Pipe test;
  mq::MessagePtr message = test.in.NewMessage();
  CHECK(test.in.Receive(message, 0) == timed_out);
  auto waiting = std::async(std::launch::async, [&] { return test.in.Receive(message, -1); });
  REQUIRE(comes_to_wait(WaitReason::message));
  test.factory->Interrupt();
  CHECK(waiting.get() == static_cast<std::int64_t>(mq::TransferCode::interrupted));
  send_text(test.out, "at once");
  CHECK(receive_text(test.in) == "at once");
  test.factory->Resume();

  int sent = 0;
  for (message = test.out.NewMessage(8); test.out.Send(message, 0) == 8; message = test.out.NewMessage(8))
    ++sent;
  CHECK((sent == 2000 && message->GetData() != nullptr));
}

TEST_CASE("FairMQ's poller tells of input and of room") {
  Pipe test;
  const mq::PollerPtr input = test.factory->CreatePoller(std::vector{&test.in});
  input->Poll(0);
  CHECK(!input->CheckInput(0));
  auto polled = std::async(std::launch::async, [&] { input->Poll(patience_ms); });
  send_text(test.out, "news");
  polled.get();
  CHECK((input->CheckInput(0) && receive_text(test.in) == "news"));
  const mq::PollerPtr output = test.factory->CreatePoller(std::vector{&test.out});
  output->Poll(0);
  CHECK(output->CheckOutput(0));
  CHECK_THROWS_AS(output->CheckInput("unknown", 0), mq::PollerError);
}

TEST_CASE("FairMQ's regions are announced, and give their blocks back") {
  Pipe test;
  std::mutex mutex;
  Words heard;
  const auto note = [&](const std::string& what) {
    const std::lock_guard lock(mutex);
    heard.push_back(what);
  };
  const auto hears = [&](const std::string& what) {
    return eventually([&] {
      const std::lock_guard lock(mutex);
      return std::ranges::count(heard, what) == 1;
    });
  };
  const Factory other = make_factory(4 * mib, 3);
  void* seen = nullptr;
  other->SubscribeToRegionEvents([&](const mq::RegionInfo& info) {
    if (info.id == 7 && info.ptr != nullptr) seen = info.ptr;
    if (info.id == 7 && info.ptr == nullptr && ::msync(seen, mib, MS_ASYNC) == 0) note("still mapped");
    note((info.event == mq::RegionEvent::created ? "+" : "-") + std::to_string(info.id) + " " +
         std::to_string(info.flags));
  });
  mq::RegionConfig config;
  config.id = 7;
  config.userFlags = -2;
  const mq::RegionCallback single = [&](void*, std::size_t size, void*) {
    note("back " + std::to_string(size));
  };
  const mq::RegionBulkCallback bulk = [&](const auto& blocks) {
    single(nullptr, blocks.at(0).size, nullptr);
  };
  mq::UnmanagedRegionPtr region = GENERATE(true, false)
                                      ? test.factory->CreateUnmanagedRegion(mib, single, config)
                                      : test.factory->CreateUnmanagedRegion(mib, bulk, config);
  CHECK((hears("+0 0") && hears("+3 0") && hears("+7 -2")));
  auto* const start = static_cast<char*>(region->GetData());
  std::string_view("block").copy(start + 64, 5);
  mq::MessagePtr block = test.out.NewMessage(region, start + 64, 5);
  CHECK((test.out.Send(block) == 5 && receive_text(test.in) == "block" && hears("back 5")));
  CHECK_THROWS_AS(test.out.NewMessage(region, start + mib, 5), mq::TransportError);
  region.reset();
  CHECK((hears("-7 -2") && hears("still mapped")));
  other->UnsubscribeFromRegionEvents();
}

TEST_CASE("FairMQ's zeromq transport stays its own") {
  CHECK(mq::TransportFactory::CreateTransportFactory("zeromq")->GetType() == mq::Transport::ZMQ);
}
