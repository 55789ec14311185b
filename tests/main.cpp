#define BOOST_TEST_MODULE verbsim
#include <boost/test/unit_test.hpp>
