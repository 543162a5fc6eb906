#include <rankcheck/tools/command/command.h>

namespace rankcheck::tools {

std::vector<Command> commands() {
  return {
      selfcheck_command(),        //
      check_command(),            //
      replay_command(),           //
      simulate_command(),         //
      golden_generate_command(),  //
      golden_record_command(),    //
      golden_verify_command(),    //
      init_command(),             //
      list_command(),             //
      bench_command(),            //
      serve_command(),            //
  };
}

}  // namespace rankcheck::tools
