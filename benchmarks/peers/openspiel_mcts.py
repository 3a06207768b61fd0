"""OpenSpiel's MCTS at Connect Four. Reads a line of the moves so far, and answers with one."""

import sys

import pyspiel

game = pyspiel.load_game("connect_four")
bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, 1000, 1000, True, 0, False)
for line in sys.stdin:
    state = game.new_initial_state()
    for move in line.split():
        state.apply_action(int(move))
    print(bot.step(state), flush=True)
