# third_party/verbsim.deb is the package that verbsim's README builds.
name: test
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y cmake make g++ libgtest-dev ./third_party/verbsim.deb
      - run: cmake -S . -B build && cmake --build build
      - run: ctest --test-dir build --output-on-failure --output-junit report.xml
