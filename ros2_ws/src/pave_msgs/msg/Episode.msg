# The facts of an episode, repeated while it runs, so that a cut or split bag still explains itself.

std_msgs/Header header

uint32 format_version    # of the bag's layout
string id                # UUID, made at the start
string kind              # demonstration, rollout or evaluation
string task              # a task of the robot profile
string instruction       # the words that the policy is given
uint32 round             # the round that will train on it; 0 for the first demonstrations
string group             # related resets share a group, and so a fold; empty means a group of its own
string platform          # twin or hardware
string policy_id
uint32 step_limit        # the task's limit M, in frames

bool ended               # false in every message of a recording that was cut
string outcome           # success, failure, unknown, invalid or discarded
string reason
bool corrections_kept    # the operator's verdict on the episode's takeovers
