#pragma once

namespace verbsim::detail {

/// Gives `post` a copy of each request of a list, until it returns an errno.
template <class Wr, class Post>
int one_at_a_time(Wr* list, Wr** bad, Post post) {
  for (; list != nullptr; list = list->next) {
    Wr single = *list;
    single.next = nullptr;
    if (const int code = post(single)) {
      if (bad != nullptr) *bad = list;
      return code;
    }
  }
  return 0;
}

}  // namespace verbsim::detail
