#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rankcheck/harness/containment/containment.h>
#include <rankcheck/properties/script/variables.h>

namespace rankcheck::properties::script {
namespace {

Json slurms_variables(const ScriptCase& c, int64_t rank) {
  const int64_t local = c.world / c.nodes;
  Names hosts;
  for (int64_t node = 0; node < c.nodes; ++node) hosts.push_back(harness::name_of_node(node));
  const std::string list = fmt::to_string(fmt::join(hosts, ","));
  const std::string tasks =
      c.nodes > 1 ? fmt::format("{}(x{})", local, c.nodes) : std::to_string(local);
  return {{"SLURM_PROCID", rank},
          {"SLURM_LOCALID", rank % local},
          {"SLURM_NODEID", rank / local},
          {"SLURM_NTASKS", c.world},
          {"SLURM_NPROCS", c.world},
          {"SLURM_NNODES", c.nodes},
          {"SLURM_JOB_NUM_NODES", c.nodes},
          {"SLURM_NTASKS_PER_NODE", local},
          {"SLURM_TASKS_PER_NODE", tasks},
          {"SLURM_GPUS_ON_NODE", local},
          {"SLURM_CPUS_PER_TASK", 1},
          {"SLURM_NODELIST", list},
          {"SLURM_JOB_NODELIST", list},
          {"SLURM_STEP_NODELIST", list},
          {"SLURMD_NODENAME", hosts[rank / local]},
          {"SLURM_LAUNCH_NODE_IPADDR", "127.0.0.1"},
          {"SLURM_JOB_NAME", "rankcheck"},
          {"SLURM_JOB_ID", 100001},
          {"SLURM_JOBID", 100001}};
}

}  // namespace

Json variables_of(const ScriptCase& c, int64_t rank, const Json& scheduler) {
  const int64_t local = c.world / c.nodes;
  Json variables = {{"RANK", rank},
                    {"LOCAL_RANK", rank % local},
                    {"GROUP_RANK", rank / local},
                    {"ROLE_RANK", rank},
                    {"WORLD_SIZE", c.world},
                    {"LOCAL_WORLD_SIZE", local},
                    {"GROUP_WORLD_SIZE", c.nodes},
                    {"ROLE_WORLD_SIZE", c.world},
                    {"ROLE_NAME", "default"},
                    {"MASTER_ADDR", "127.0.0.1"},
                    {"TORCHELASTIC_RESTART_COUNT", 0},
                    {"TORCHELASTIC_MAX_RESTARTS", 0},
                    {"TORCHELASTIC_RUN_ID", "none"},
                    {"TORCHELASTIC_USE_AGENT_STORE", scheduler.is_null() ? "True" : "False"}};
  if (scheduler == "SLURM") variables.update(slurms_variables(c, rank));
  if (scheduler == "OMPI") {
    variables.update({{"OMPI_COMM_WORLD_RANK", rank},
                      {"OMPI_COMM_WORLD_SIZE", c.world},
                      {"OMPI_COMM_WORLD_LOCAL_RANK", rank % local},
                      {"OMPI_COMM_WORLD_NODE_RANK", rank % local},
                      {"OMPI_COMM_WORLD_LOCAL_SIZE", local},
                      {"OMPI_UNIVERSE_SIZE", c.world}});
  }
  for (Json& value : variables) {
    if (!value.is_string()) value = harness::to_text(value);
  }
  return variables;
}

}  // namespace rankcheck::properties::script
