// run_builder: joins the fragments of each event into one message, with no copy, and passes the marks on.
#include <map>

#include "data.hpp"

int main() {
  using namespace shmbroker;
  return run::guarded("run_builder", [](Session& session) {
    Receiver in = session.receiver("fragments", {.senders = run::cards, .marks = true});
    Sender out = session.sender("events", {.redeliver = 3});
    std::map<std::uint64_t, std::vector<Message>> incomplete;
    for (;;) {
      if (Result<Message> fragment = in.try_receive(std::chrono::seconds(5))) {
        const auto event = incomplete.try_emplace(run::read<run::Fragment>(fragment->bytes()).event).first;
        event->second.push_back(std::move(*fragment));
        if (event->second.size() == run::cards) out.send(Message::join(incomplete.extract(event).mapped()));
      } else if (fragment.status() == Status::mark) {
        incomplete.clear();  // the writer reports them as gaps
        out.mark(in.last_mark());
      } else if (fragment.status() == Status::timeout) {
        incomplete.clear();  // a card has dropped out, and the others need their memory back
      } else {
        return;
      }
    }
  });
}
