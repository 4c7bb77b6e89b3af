// readout_card: fills the blocks of a region as a readout card would, and reuses each when it comes back.
// It reports twice a second, and stops a second after it has lost a consumer.
#include <chrono>
#include <iostream>
#include <numeric>

#include <shmbroker/shmbroker.hpp>

#include "page.hpp"

int main() try {
  using namespace shmbroker;
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t blocks = 128;
  constexpr std::chrono::duration<double> interval(0.5);

  std::vector<std::uint64_t> free_blocks(blocks);
  std::iota(free_blocks.begin(), free_blocks.end(), 0);
  const auto reuse = [&](std::span<const ReleasedBlock> released) {
    for (const ReleasedBlock& block : released) free_blocks.push_back(block.hint);
  };
  Session session = Session::open("readout");
  Region region =
      session.create_region(blocks * readout::page_size, reuse, {.name = "card 0", .prefault = true});
  Sender out = session.sender("pages", {.link = Link::ring, .capacity = 16});
  out.wait_for_receivers(2);

  std::uint64_t page = 0;
  for (int after_loss = 0; after_loss < 2;) {
    if (out.lost_receivers() != 0) ++after_loss;
    const std::uint64_t first = page;
    for (const auto end = Clock::now() + interval; Clock::now() < end; ++page) {
      if (free_blocks.empty()) region.poll(Timeout::never());
      const std::uint64_t block = free_blocks.back();
      free_blocks.pop_back();
      readout::fill(region.bytes().subspan(block * readout::page_size, readout::page_size), page);
      out.send(region.message(block * readout::page_size, readout::page_size, block));
    }
    const double bytes = static_cast<double>((page - first) * readout::page_size);
    std::cout << "card: " << page << " pages so far, at "
              << format_size(static_cast<std::uint64_t>(bytes / interval.count())) << "/s, to "
              << out.receivers() << (out.receivers() == 1 ? " consumer" : " consumers") << std::endl;
  }
  out.close();
  while (free_blocks.size() < blocks) region.poll(Timeout::never());
  std::cout << "card: all " << blocks << " blocks are back, after " << page / blocks
            << " uses each on average\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "readout_card: " << error.what() << '\n';
  return 1;
}
