# A change of control: the tags of a bag.

std_msgs/Header header

string kind        # arm, takeover, release, resume, stop or reset
string cause       # in plain words
string origin      # who raised it: operator, controller, guard, policy, driver, recorder or robot
string episode_id  # empty between episodes
uint64 sequence    # the first step that it applies to
