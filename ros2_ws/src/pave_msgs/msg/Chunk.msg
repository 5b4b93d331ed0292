# The policy's answer to one request.

std_msgs/Header header     # stamp: when the observation was built. frame_id: the frame of tool-space actions

string episode_id
uint64 chunk_id            # the request's id; rises from 1
string policy_id

# The messages that made the observation. Conversion takes exactly these, whatever else the recorder saw.
string[] topics
int64[] stamps_ns
string observation_digest  # of the image bytes and the state; conversion checks it

uint32 horizon             # rows in actions
float64[] actions          # row-major [horizon, action size], in the profile's units
int64 inference_ns
string error               # why there are no actions; empty otherwise
