// The end of a piece of a debt. proto/debts.hpp says what those are, and sharing.hpp makes them.
//
// A debt keeps a reference to its client, and all its pieces are messages of that client.
#pragma once

#include <vector>

#include "client/memory/message_access.hpp"
#include "proto/debts.hpp"

namespace shmbroker::detail {

enum class PieceEnd : std::uint8_t {
  released,      // the debt stays while it has other pieces
  sent,          // so it does, unless this was the original
  acknowledged,  // the debt is over
};

/// Whether it is a head that this process has joined. Its parts then say what it owes.
bool is_joined_here(const Message& message);

/// Makes a message owe nothing, while its ticket is still held.
void end_debts(const Message& message, PieceEnd end) noexcept;

/// The same for messages that are passed on. Their tickets are a receiver's the moment after, so this notes
/// their debts before. The daemon needs none of it: it sees that a piece has gone.
class PiecesUnderWay {
 public:
  /// Nothing may fail between this and end().
  void note(std::span<const Message> messages) {
    for (const Message& message : messages) {
      if (MessageAccess::has(message, indebted)) [[unlikely]]
        return note_all(messages);
    }
  }
  void end() noexcept {
    if (!pieces_.empty()) [[unlikely]]
      end_all();
  }

 private:
  struct Piece {
    Client* client = nullptr;
    proto::Mark mark;
  };

  void note_all(std::span<const Message> messages);
  void end_all() noexcept;

  std::vector<Piece> pieces_;
};

}  // namespace shmbroker::detail
