# third_party/verbsim.deb is the package that verbsim's README builds.
test:
  image: debian:12
  script:
    - apt-get update && apt-get install -y cmake make g++ libgtest-dev ./third_party/verbsim.deb
    - cmake -S . -B build && cmake --build build
    - ctest --test-dir build --output-on-failure --output-junit report.xml
  artifacts:
    when: always
    reports:
      junit: build/report.xml
