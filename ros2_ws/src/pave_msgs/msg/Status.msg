# A node's heartbeat, ten times a second.

std_msgs/Header header

string node           # controller, driver, policy, recorder, operator or console
string instance       # made at the node's start, so that a restart or a second copy shows
string setup          # a hash of its robot profile, platform and mode; nodes that differ cannot work together
string host
uint32 pid

string fault          # why it cannot do its job, or for the controller why the robot is stopped; empty otherwise
string warning        # controller: what would block a start. driver: who else could command the robot.
                      # console: why its last supervision ended
string activity       # controller: disarmed, idle, outside_limits, homing, jogging, takeover, episode or stopped
string token          # controller and driver: the token of the present arming; empty while disarmed.
                      # console: names an unbroken supervision by one page; empty while no page supervises
string episode_id     # controller: the open episode. recorder: the newest that it is writing
string policy_id      # policy: the loaded bundle
uint32 policy_round   # policy: the round that trained that bundle
string heard_policy   # recorder: the instance of the policy node whose chunks are reaching it
string supervision    # controller: the token of the console that it hears
uint32 frames         # controller: of the open episode
float64 free_mb       # recorder: on the bags' disk
int64 max_latency_ns  # policy: the longest wait for a chunk that its bundle and execution allow
