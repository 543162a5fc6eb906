params:
  seed: 1
  algo: { name: a2c_discrete }
  model: { name: discrete_a2c }
  network:
    name: actor_critic
    separate: true
    space: { discrete: null }
    mlp: { units: [8], activation: tanh, initializer: { name: default } }
  config:
    name: tiny
    full_experiment_name: tiny
    env_name: CartPole-v1
    env_config: { seed: 1 }
    multi_gpu: true
    num_actors: 2
    horizon_length: 16
    minibatch_size: 16
    mini_epochs: 1
    max_epochs: 5
    save_best_after: 1
    learning_rate: 0.01
    lr_schedule: null
    truncate_grads: true
    grad_norm: 1.0
    gamma: 0.9
    tau: 0.9
    e_clip: 0.2
    clip_value: true
    critic_coef: 1
    entropy_coef: 0.01
    normalize_advantage: true
    normalize_input: false
    reward_shaper: { scale_value: 1 }
