#include <rankcheck/harness/data/arrays.h>
#include <rankcheck/harness/process/channel.h>
#include <rankcheck/tools/fuzz/target.h>

using namespace rankcheck::harness;

void fuzz(std::string_view input) {
  try {
    MessageReader reader;
    for (const std::string_view part :
         {input.substr(0, input.size() / 2), input.substr(input.size() / 2)}) {
      reader.feed(part);
      while (const auto message = reader.next()) {
        encode_message(*message);
        if (message->contains("result")) with_data(to_array(message->at("result")));
      }
    }
  } catch (const ProtocolError&) {
    return;
  } catch (const UsageError&) {
    return;
  }
}
