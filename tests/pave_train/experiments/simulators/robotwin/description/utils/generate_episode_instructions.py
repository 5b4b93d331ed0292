def generate_episode_descriptions(task_name, episodes, max_descriptions):
    return [{"seen": [f"Reach the {each['{A}']}"], "unseen": [f"Touch the {each['{A}']}"]} for each in episodes]
