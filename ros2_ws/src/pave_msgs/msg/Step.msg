# One control tick. The controller publishes one every tick, moving or not, in and between episodes, and one more at the
# moment of a stop.

std_msgs/Header header   # stamp: the time of the tick. frame_id: the frame of tool-space actions

# The driver obeys a step only if it has the token made at arming, a rising sequence number, and has not expired.
string token             # empty while disarmed
uint64 sequence          # rises by one every step, so a lost step shows
int64 expiry_ns          # on the clock of the stamp

string episode_id        # empty between episodes
string source            # who is in control: none, demonstration, policy or correction
bool held                # the robot only held still; such a tick is not a frame
bool stopped             # the driver brakes, and obeys nothing more until the next arming
string fault             # why this frame must not be learnt; empty otherwise

string policy_id         # empty unless the source is policy
uint64 chunk_id          # the chunk that the action came from; 0 if none
uint32 chunk_index       # the action's row in that chunk

float64[] action_asked   # before the guard, in the profile's action layout and units
float64[] action_sent    # after the guard; training learns this one
float64[] joint_target   # action_sent as joint positions, in the order of the profile's state joints
