// readout_consumer: checks pages, and keeps the last few as a real stage would. To it they are ordinary
// messages.
#include <deque>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

#include "page.hpp"

int main() try {
  using namespace shmbroker;
  Session session = Session::open("readout", {.read_only = true});
  Receiver in = session.receiver("pages", {.link = Link::ring, .capacity = 16});
  std::deque<Message> window;
  std::uint64_t pages = 0;
  for (Result<Message> page = in.receive(); page.status() != Status::end_of_stream; page = in.receive()) {
    window.push_back(std::move(page).value());
    ++pages;
    // Checked as late as can be, which would show a block that was reused too early.
    if (!readout::is_intact(window.front().bytes())) throw std::runtime_error("a page is damaged");
    if (window.size() > 8) window.pop_front();
  }
  for (const Message& page : window) {
    if (!readout::is_intact(page.bytes())) throw std::runtime_error("a page is damaged");
  }
  std::cout << "consumer: " << pages << " pages, all intact" << std::endl;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "readout_consumer: " << error.what() << '\n';
  return 1;
}
