#include "cpu/thread_pool.h"

#include <thread>

#include "support.h"

namespace kernelry::cpu {
namespace {

template <class Task>
void run_loop(ThreadPool& pool, size_t count, const Task& task) {
  pool.run(count, [](const void* state, size_t i) { (*static_cast<const Task*>(state))(i); }, &task);
}

void expect_each_task_once(ThreadPool& pool) {
  for (size_t count = 0; count < 300; ++count) {
    std::vector<int> calls(count);
    run_loop(pool, count, [&](size_t i) { ++calls[i]; });
    ASSERT_EQ(calls, std::vector<int>(count, 1));
  }
}

TEST(ThreadPool, RunsEachTaskOnceWithAnyNumberOfThreads) {
  for (const int threads : {1, 2, 3, 17}) {
    ThreadPool pool(threads);
    expect_each_task_once(pool);
  }
}

TEST(ThreadPool, WakesItsThreadsAfterTheySleep) {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    // Ends only if all three tasks run at once.
    run_loop(pool, 3, [&](size_t) {
      for (++arrived; arrived < 3;) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(ThreadPool, ServesSeveralCallersAndNestedLoops) {
  ThreadPool pool(3);
  std::thread other([&] { expect_each_task_once(pool); });
  run_loop(pool, 4, [&](size_t) { expect_each_task_once(pool); });
  other.join();
}

TEST(ThreadPool, PassesOnAnExceptionAndGoesOn) {
  ThreadPool pool(3);
  EXPECT_TRUE(fails_with("seven", [&] {
    run_loop(pool, 9, [](size_t i) {
      if (i == 7) throw Error("seven");
    });
  }));
  expect_each_task_once(pool);
}

}  // namespace
}  // namespace kernelry::cpu
