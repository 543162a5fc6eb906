#include <gtest/gtest.h>
#include <rankcheck/harness/process/lane.h>

#include <thread>

namespace rankcheck::harness {
namespace {

TEST(Lanes, ShareOutEveryCoreOnce) {
  const Lane whole;
  const int all = CPU_COUNT(&whole.cores());
  for (int count = 1; count <= all; ++count) {
    cpu_set_t joined{};
    int sum = 0;
    for (int index = 0; index < count; ++index) {
      const Lane share = whole.share(index, count);
      EXPECT_GE(CPU_COUNT(&share.cores()), all / count);
      sum += CPU_COUNT(&share.cores());
      CPU_OR(&joined, &joined, &share.cores());
    }
    EXPECT_EQ(sum, all);
    EXPECT_TRUE(CPU_EQUAL(&joined, &whole.cores()));
  }
  const Lane crowded = whole.share(0, all + 1);
  EXPECT_TRUE(CPU_EQUAL(&crowded.cores(), &whole.cores()));
}

TEST(Lanes, GiveAThreadBackWhatItHad) {
  std::jthread([] {
    const Lane whole;
    const int policy = ::sched_getscheduler(0);
    whole.share(0, CPU_COUNT(&whole.cores())).admit(0);
    const Lane narrow;
    EXPECT_EQ(CPU_COUNT(&narrow.cores()), 1);
    whole.admit(0);
    const Lane again;
    EXPECT_TRUE(CPU_EQUAL(&again.cores(), &whole.cores()));
    EXPECT_EQ(::sched_getscheduler(0), policy);
  }).join();
}

}  // namespace
}  // namespace rankcheck::harness
