#include "support/fixture.hpp"

using namespace testing;

namespace images {

struct Header {
  std::uint32_t number;
  std::uint16_t width;
};
struct Other {
  std::uint32_t number;
  std::uint16_t width;
};
struct alignas(256) Wide {
  std::uint64_t number;
};

}  // namespace images

using namespace images;

TEST_CASE("typed values and their tails arrive one by one or in batches and then the end") {
  Fixture fixture;
  const ChannelOptions options{.pattern = GENERATE(Pattern::queue, Pattern::broadcast), .link = fixture.link};
  Consumer<Header> consumer(fixture.session, "c", options);
  Producer<Header> producer(fixture.session, "c");
  producer.send(Header{0, 9});
  for (std::uint32_t number = 1; number <= 10; ++number) {
    Slot<Header> slot = producer.allocate(100);
    *slot = {number, 9};
    std::ranges::fill(slot.tail(), static_cast<std::byte>(number));
    slot.shrink_tail(number);
    producer.send(std::move(slot));
  }
  producer.close();

  const Slot<const Header> plain = consumer.receive().value();
  CHECK(plain->width == 9);
  CHECK(plain.tail().empty());
  std::array<Slot<const Header>, 4> batch;
  std::uint32_t next = 1;
  Result<std::size_t> count = std::size_t{0};
  for (; count; count = consumer.receive_batch(batch)) {
    for (const auto& slot : std::span(batch).first(*count)) {
      CHECK(slot->number == next);
      CHECK(std::ranges::equal(slot.tail(), std::vector(next, static_cast<std::byte>(next))));
      ++next;
    }
  }
  CHECK(next == 11);
  CHECK(count.status() == Status::end_of_stream);
}

TEST_CASE("a type of another name or size or alignment is refused at open") {
  Fixture fixture;
  Sender untyped = fixture.sender();
  Consumer<Header> consumer(fixture.session, "c");
  CHECK_HAS(
      ERROR_OF(Producer<Other>(fixture.session, "c")).what(),
      R"(type "images::Other, size 8, alignment 4" conflicts with the channel's type "images::Header, size 8, alignment 4")");
  const ChannelOptions renamed{.type = "images::Header"};
  CHECK_NOTHROW(Producer<Other>(fixture.session, "c", renamed));
  CHECK_HAS(ERROR_OF(Producer<std::uint32_t>(fixture.session, "c", renamed)).what(), "size 4");
  CHECK_HAS(ERROR_OF(Consumer<std::uint64_t>(fixture.session, "c", renamed)).what(), "alignment 8");
  untyped.send(untyped.allocate(7));
  CHECK_HAS(ERROR_OF(consumer.receive()).what(), "7 bytes cannot hold a type of size 8");

  Producer<Wide> wide(fixture.session, "w");
  for (int i = 0; i < 8; ++i) CHECK(reinterpret_cast<std::uintptr_t>(&*wide.allocate(64)) % 256 == 0);
  CHECK(ERROR_OF(wide.allocate(SIZE_MAX)).errc() == Errc::too_large);
}
