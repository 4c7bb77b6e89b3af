// A correct program for checkers to look at: one thread fills messages, and another reads them. With the
// argument "race", the first goes on to write to a variable that the second reads.
#include <cstring>
#include <thread>

#include <shmbroker/shmbroker.hpp>

int main(int argc, char** argv) {
  using namespace shmbroker;
  constexpr long count = 500;
  const bool races = argc > 1 && std::string_view(argv[1]) == "race";
  Session session = Session::open("s");
  Receiver in = session.receiver("in");
  Sender out = session.sender("out");
  volatile long unguarded = 0;
  std::thread producer([&] {
    for (long number = 1; number <= count; ++number) {
      Message message = out.allocate(number % 2 == 0 ? 64 : 20000);
      std::memcpy(message.writable().data(), &number, sizeof number);
      out.send(number % 3 == 0 ? message.share() : std::move(message));
    }
    out.close();
    if (races) unguarded = 1;
  });
  long sum = 0;
  for (long left = count, number = 0; left > 0; --left, sum += number)
    std::memcpy(&number, in.receive().value().bytes().data(), sizeof number);
  const long seen = unguarded;
  producer.join();
  return sum == count * (count + 1) / 2 && (races || seen == 0) ? 0 : 1;
}
