// A producer makes every kind of message: plain ones, shares, slices, blocks of its region, and multipart
// messages of those. The first producer's region has a name, so its successor takes it up with the blocks
// that are still out. The second one's region ends with it.
#include <unistd.h>

#include "worker.hpp"

namespace torture {
namespace {

class FrameProducer final : public Worker {
 public:
  explicit FrameProducer(const Assignment& assignment) : Worker(assignment) {
    take_up_region();
    if (ledger_.is_winding_down) return;
    out_ = session_.sender("raw", options_for(Channel::raw));
    samples_ = session_.sender("sampled " + std::to_string(assignment.id), options_for(Channel::sampled));
    ledger_.last_producer = assignment.id;
  }

 private:
  static constexpr std::size_t block_size = 256;
  static constexpr std::size_t block_count = 24;

  bool step() override {
    if (ledger_.is_winding_down) return collect_last_blocks();
    if (ledger_.is_nearly_full()) {
      let_go(0);
      for (;;) ::pause();
    }
    const std::size_t size = 8 + below(std::size_t{64} << below(chance(8) ? 13 : 6));
    // A deep pool goes round its slots in another way than a shallow one.
    std::vector<Message> batch(size <= 64 && chance(50) ? 300 : some_batch_size());
    if (out_.try_allocate_batch(size, batch, 20ms) != Status::ok) {
      let_go(0);
      return true;
    }
    const auto count = static_cast<Name>(batch.size());
    const Name first = ledger_.next_name.fetch_add(count);
    for (Name i = 0; i < count; ++i) batch[i] = compose(std::move(batch[i]), first + i);
    for (Name i = 0; i < count; ++i) note(Event::sending, Channel::raw, first + i);
    // With more messages than relays, one relay gets two of them.
    if (count > 2 && plants(Plant::reorder)) std::ranges::reverse(batch);
    if (count == 1 && chance(2)) {
      out_.send(std::move(batch.front()));
    } else {
      out_.send_batch(batch);
    }
    note(Event::sent, Channel::raw);
    return true;
  }

  Message compose(Message buffer, Name name) {
    Message message = named(std::move(buffer), name);
    if (message.size() >= 16 && plants(Plant::damage)) {
      message.writable()[8] ^= std::byte{1};
      return message;
    }
    if (chance(16)) message = as_slice(std::move(message), name);
    if (chance(16)) hold(message.share());
    if (Message block = chance(3) ? make_block(name) : Message()) {
      std::array parts{std::move(block), std::move(message)};
      message = chance(2) ? Message::join(parts) : std::move(parts[0]);
    }
    if (chance(4)) broadcast(samples_, Channel::sampled, message, name);
    return message;
  }

  /// The same bytes in the middle of a larger buffer, if there is memory for that.
  Message as_slice(Message message, Name name) {
    const std::size_t margin = 1 + below(100);
    Result<Message> wide = out_.try_allocate(message.size() + 2 * margin, 1ms);
    if (!wide) return message;
    register_buffer(*wide, name);
    std::ranges::copy(message.bytes(), wide->writable().subspan(margin).begin());
    return wide->slice(margin, message.size());
  }

  void take_up_region() {
    RegionOptions options;
    if (assignment_.is_first) options.name = "card";
    // The name is in use until the daemon has cleaned up after this worker's predecessor.
    const bool is_ours = eventually([&] {
      try {
        region_ = session_.create_region(
            block_count * block_size, [this](auto blocks) { note_reports(blocks); }, options);
        return true;
      } catch (const Error& error) {
        if (error.code() != Errc::in_use) throw;
        return false;
      }
    });
    if (!is_ours) throw std::runtime_error("the region stays in use");
    for (const ReleasedBlock& block : region_.outstanding()) {
      is_out_.at(block.offset / block_size) = true;
      note(Event::block_outstanding, {}, static_cast<Name>(block.hint), block.offset);
    }
    note(Event::region_taken_up);
  }

  /// Empty if all blocks are out.
  Message make_block(Name name) {
    poll(0ms);
    const auto vacant = static_cast<std::size_t>(std::ranges::find(is_out_, false) - is_out_.begin());
    if (vacant == block_count) return {};
    is_out_.at(vacant) = true;
    note(Event::making_block, {}, name, vacant * block_size);
    Message block = region_.message(vacant * block_size, block_size, name);
    note(Event::made_block, {}, name, vacant * block_size);
    return numbered(std::move(block), name);
  }

  void poll(Timeout timeout) {
    note(Event::polling);
    region_.poll(timeout);
    note(Event::polled);
    if (has_hidden_report_) await_death();  // a death inside a later poll would excuse that plant
  }

  void note_reports(std::span<const ReleasedBlock> blocks) {
    for (const ReleasedBlock& block : blocks) {
      const auto name = static_cast<Name>(block.hint);
      if (block.size != block_size) throw std::runtime_error("a block came back with another size");
      if (plants(Plant::block_twice)) note(Event::block_reported, {}, name, block.offset);
      if (assignment_.is_first && plants(Plant::block_unreported)) {
        has_hidden_report_ = true;
      } else {
        note(Event::block_reported, {}, name, block.offset);
      }
      is_out_.at(block.offset / block_size) = false;
      // If the report came too early, whoever still has the block finds it damaged.
      std::ranges::fill(region_.bytes().subspan(block.offset, block.size), std::byte{0xff});
    }
  }

  /// The last producer of a round only waits for what its predecessors left out.
  bool collect_last_blocks() {
    while (std::ranges::count(is_out_, true) != 0) poll(patience);
    region_.remove();
    return false;
  }

  Sender out_;
  Sender samples_;
  Region region_;
  std::array<bool, block_count> is_out_{};
  bool has_hidden_report_ = false;
};

}  // namespace

std::unique_ptr<Worker> make_producer(const Assignment& assignment) {
  return std::make_unique<FrameProducer>(assignment);
}

}  // namespace torture
