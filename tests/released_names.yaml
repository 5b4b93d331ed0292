# What the release 060ad45 offered. Names may be added to this file, and never taken out.
commands:
  bag.info: [--definitions, --json]
  bag.profile: [--out, --definitions]
  bag.recover: [--json]
  bench.control: [--seconds, --stops, --folder, --domain, --json]
  bench.convert: [--bags, --seconds, --repeats, --folder, --json]
  bench.infer: [--runtime, --calls, --json]
  bench.infer-paper: [--runtime, --calls, --robot, --depth, --keep, --folder, --json]
  bench.train: [--depth, --batch, --updates, --set, --folder, --json]
  benchmark.check: [--out, --json]
  benchmark.eval: [--out, --group, --seed, --runtime, --json]
  benchmark.run: [--out, --job, --jobs, --tables, --runtime, --json]
  cache: [--round, --preset, --set, --task, --fill, --prune, --json]
  calibrate: [--robot, --task, --task-seconds, --save, --camera, --square-mm, --seconds, --sim, --namespace, --state,
    --json]
  collect: [--demonstrations, --rollouts, --round, --task, --robot]
  commission: [--operator, --again, --no-link, --namespace, --json]
  console: [--sim, --bundle, --evaluation, --robot, --bags, --state, --address, --page-timeout-ms]
  convert: [--out, --robot, --task, --source, --outcome, --instruction, --round, --definitions, --mix-platforms,
    --json]
  dataset.check: [--preset, --strict, --json]
  dataset.edit: [--outcome, --task, --instruction, --corrections, --trim, --mask, --exclude, --include, --cause,
    --spill, --no-spill, --reset, --reason, --sheet, --write-sheet, --log, --dry-run, --json]
  dataset.export: [--out, --format, --labels, --video, --json]
  dataset.import: [--out, --robot, --task, --source, --outcome, --instruction, --round, --feature, --by-order, --benchmark,
    --mix-platforms, --json]
  dataset.info: [--preset, --episodes, --json]
  demo: [--out, --quick, --layouts]
  diagnose: [--round, --preset, --set, --task, --json]
  doctor: [--robot, --bundle, --folder, --task, --preset, --sim, --namespace, --state, --json]
  engine.build: [--precision, --whole, --again, --json]
  engine.verify: [--runtime, --precision, --calls, --json]
  eval: [--round, --trials, --layouts, --condition, --task, --variation, --execution, --committed, --executed, --delay-ms,
    --runtime, --mishap, --checks, --json]
  export: [--round, --encoder-weights]
  label: [--round, --preset, --set, --task]
  model: [--preset, --robot, --set, --json]
  promote: [--round, --trials, --yes, --rollback, --sim, --namespace, --state, --json]
  protocol.plan: [--groups, --trials, --seed, --invalid-if, --sim, --layouts, --robot, --namespace, --state, --json]
  protocol.run: [--json]
  protocol.show: [--unblind, --json]
  replay: [--speed, --bags, --mix-platforms, --namespace, --json]
  report: [--layouts]
  review: [--address]
  round: [--round, --preset, --set, --task]
  safety-log: [--kind, --source, --since, --until, --episode, --policy, --operator, --cause, --out, --json]
  serve: [--address, --runtime, --prompt, --key, --max-request-mb]
  stats: [--against, --json]
  study: [--out, --job, --jobs, --tables, --json]
  sync: [--state, --prune, --json]
  train: [--round, --preset, --set, --task]
  trials: [--count, --first-seed, --kind, --round, --namespace, --json]
launch_arguments:
  s1.launch.py: [sim, dry_run, bundle, policy, runtime, precision, execution, robot, teleop, joy, console, evaluation,
    operator, bags, state, namespace, twin_cameras, use_sim_time, params]
  policy.launch.py: [bundle, runtime, precision, execution, robot, state, namespace, use_sim_time, params, sim]
settings: [format_version, name, seed, tasks, masks, masks.horizon, masks.advantage_horizon, masks.local_offset,
  masks.anchors, masks.fractions, masks.offsets, masks.keep_clipped_local, masks.anchors_end_with_segment, encoder,
  encoder.kind, encoder.image_size_px, encoder.weights, encoder.width, encoder.layers, encoder.heads, encoder.mlp_width,
  encoder.patch_px, encoder.hues, target_encoder, target_encoder.kind, target_encoder.image_size_px, target_encoder.weights,
  target_encoder.width, target_encoder.layers, target_encoder.heads, target_encoder.mlp_width, target_encoder.patch_px,
  target_encoder.hues, language, language.kind, language.weights, language.statistics, language.tokenizer, language.vocabulary,
  language.placeholder_id, language.width, language.layers, language.heads, language.kv_heads, language.mlp_width,
  language.rope_theta, language.norm_eps, language.lora_rank, language.lora_alpha, language.lora_dropout, language.template,
  language.placeholders, language.prompt_length, decoder, decoder.width, decoder.layers, decoder.heads, decoder.mlp_width,
  decoder.state_width, decoder.queries, decoder.positions, decoder.dropout, decoder.state_dropout, decoder.euler_steps,
  decoder.noise_skew, decoder.output, max_delay, committed_stray, prediction, prediction.hidden_width, prediction.local_weight,
  prediction.relative_weight, augmentation, augmentation.crop_share, augmentation.rotation_deg, augmentation.brightness,
  augmentation.contrast, augmentation.saturation, validation_share, conditioned, condition_dropout, base, base.steps,
  base.batch_size, base.learning_rate, base.optimiser, base.beta2, base.weight_decay, base.warmup_share, base.final_share,
  base.validations, base.patience, cache, cache.budget_gb, cache.folder, cache.frame_bits, cache.target_bits, compute,
  compute.micro_batch, compute.checkpointing, compute.precision, compute.save_minutes, compute.validation_samples,
  retrain, retrain.steps, retrain.batch_size, retrain.learning_rate, retrain.optimiser, retrain.beta2, retrain.weight_decay,
  retrain.warmup_share, retrain.final_share, retrain.validations, retrain.patience, start_from, critic, critic.encoder,
  critic.encoder.kind, critic.encoder.image_size_px, critic.encoder.weights, critic.encoder.width, critic.encoder.layers,
  critic.encoder.heads, critic.encoder.mlp_width, critic.encoder.patch_px, critic.encoder.hues, critic.text, critic.text.weights,
  critic.text.width, critic.fusion_widths, critic.head_width, critic.head, critic.score, critic.history_offset,
  critic.standardise, critic.input_dropout, critic.input_noise, critic.folds, critic.prediction_weights, critic.temperature,
  critic.selection_share, critic.diagnostic_share, critic.rescues, critic.charge_early_failure, critic.allow_one_outcome,
  critic.schedule, critic.schedule.steps, critic.schedule.batch_size, critic.schedule.learning_rate, critic.schedule.optimiser,
  critic.schedule.beta2, critic.schedule.weight_decay, critic.schedule.warmup_share, critic.schedule.final_share,
  critic.schedule.validations, critic.schedule.patience, positive_rule, positive_share, demonstration_share, data_use,
  label_flip_share]
presets: [jepa_wam_policy, local_qc, paper, quick, small, table6a_local, table6a_local_relative, table6b_no_prediction,
  table6b_positive_actions, table6b_positives_only, table6b_success_only, table7, tiny]
profiles: [libero, robotwin, s1, s1_demo]
services: [arm, home, start_episode, end_episode, discard, take_over, release, resume, stop, reset, load_bundle,
  describe, twin/reset, twin/judge, twin/spoil, twin/scripted_operator]
topics: [step, event, episode, chunk_request, chunk, status, operator/button, operator/target]
message_fields:
  msg/Button.msg: [header, device, held]
  msg/Chunk.msg: [header, episode_id, chunk_id, policy_id, topics, stamps_ns, observation_digest, horizon, actions,
    inference_ns, error]
  msg/ChunkRequest.msg: [header, episode_id, chunk_id, instruction, committed]
  msg/Episode.msg: [header, format_version, id, kind, task, instruction, round, group, platform, policy_id, step_limit,
    ended, outcome, reason, corrections_kept]
  msg/Event.msg: [header, id, kind, cause, origin, operator_name, episode_id, policy_id, sequence, in_control, joints,
    posture, command]
  msg/OperatorTarget.msg: [header, device, form, target, idle_arm]
  msg/Status.msg: [header, node, instance, setup, host, pid, fault, warning, activity, token, episode_id, policy_id,
    heard_policy, supervision, frames, free_mb, max_latency_ns]
  msg/Step.msg: [header, token, sequence, expiry_ns, episode_id, source, held, stopped, fault, policy_id, chunk_id,
    chunk_index, action_asked, action_sent, joint_target]
  srv/Arm.srv: [operator_name, success, message]
  srv/ArmDriver.srv: [token, gripper_force_n, operator_name, success, message]
  srv/CheckPolicy.srv: [task, instruction, success, message, policy_id, committed, executed]
  srv/Describe.srv: [profile, platform, mode, state_folder]
  srv/Discard.srv: [reason, success, message, episode_id]
  srv/EndEpisode.srv: [outcome, reason, reject_corrections, success, message]
  srv/Home.srv: [task, success, message]
  srv/JudgeTwin.srv: [succeeded, hopeless, gripped, table_force_n, joints, arm_speed_rad_s]
  srv/LoadBundle.srv: [path, blind, success, message, policy_id]
  srv/Reset.srv: [caused_by, reject_corrections, success, message]
  srv/ResetTwin.srv: [seed, success, message, task, instruction]
  srv/SpoilTwin.srv: [fault, topic, amount, success, message]
  srv/StartEpisode.srv: [kind, task, instruction, round, group, success, message, episode_id]
  srv/Stop.srv: [cause, success, message]
  srv/TakeOver.srv: [absolute, success, message]
python:
  pave_core.arrays:Floats: []
  pave_core.kinematics:HOME_ROTATION: []
  pave_core.kinematics:rotation_matrix: []
  pave_core.policy:Policy: [path, profile, runtime, precision]
  pave_core.policy:Policy.act: [observation, instruction, rng, condition, committed]
  pave_core.profile:Profile: []
  pave_core.profile:load_profile: [name]
  pave_sim.model:PAD_REACH_M: []
  pave_sim.model:TABLE_HEIGHT_M: []
  pave_sim.model:ready_tools: []
  pave_sim.task:Task: [name, seconds, groups, bodies_xml, draw_layout, place, look, operator, height_m, fragile]
  pave_sim.twin:Twin: [profile, task, image_size_px, cameras]
  pave_sim.twin:Twin.put: []
  pave_sim.twin:Twin.touching: []
  pave_train.data.masks:MaskSettings: [horizon, advantage_horizon, local_offset, anchors, fractions, offsets, keep_clipped_local,
    anchors_end_with_segment]
  pave_train.data.masks:Masks: [chunk, ranked, scored, local_index, local, relative_index, relative_weight, value,
    critic_pair, segment_start, remaining, reach]
  pave_train.data.masks:episode_masks: [episode, settings]
  pave_train.data.masks:relative_pairs: [t, ahead, reach]
  pave_train.data.masks:segment_bounds: [segment]
  pave_train:open_dataset: [path]
episode_attributes: [action, action_asked, causes, chunk_id, chunk_index, correction_kept, events, facts, frames_key,
  header, image, image_bytes, interrupted, invalid_reason, joints, key, policy_id, posture, provenance, rescued,
  rows, segment, source, spilled, state, stopped, time_ns, unedited, untrimmed, valid]
node_parameters:
  pave_controller: [operator_timeout_ms, step_timeout_ms, node_timeout_ms, realtime_priority]
  pave_driver: [realtime_priority]
  pave_recorder: [least_free_mb, max_unsynced_ms]
  pave_policy: [inference_delay_ms, seed, committed, executed]
  pave_operator: [node_timeout_ms, kind, task, instruction, round, group, stick_speed]
  pave_console: [node_timeout_ms, page_timeout_ms]
  pave_twin: [joint_rate_hz, camera_rate_hz, time_scale]
