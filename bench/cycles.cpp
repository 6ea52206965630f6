// cycles MODEL DEVICE COUNT...: loads, runs and drops the model, and prints the process's MiB after each count.
#include <kernelry/kernelry.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

int main(int count, char** words) {
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::vector<float> x(16, 1);
  int done = 0;
  for (size_t i = 2; i < arguments.size(); ++i) {
    for (; done < std::stoi(arguments[i]); ++done) {
      const kernelry::InferenceSession session(arguments[0], kernelry::Device::shared(arguments[1]));
      session.run({}, {{"x", kernelry::View(x.data(), {2, 8})}});
    }
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    std::cout << static_cast<double>(pages * getpagesize()) / (1 << 20) << '\n';
  }
}
